"""WikiSum (Liu et al., 2018): write a Wikipedia article from the pages that it cites."""
