"""What only the flows can do: to interpolate between pictures in their latents."""
