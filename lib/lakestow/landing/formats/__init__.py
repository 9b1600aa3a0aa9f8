"""File formats. Each turns files into rows, and knows nothing of who wrote them."""
