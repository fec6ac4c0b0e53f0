"""The invertible layers of Glow (Kingma and Dhariwal, 2018), and its priors over time."""
