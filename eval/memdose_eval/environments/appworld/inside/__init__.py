"""Scripts that AppWorld's own Python runs. They import neither memdose nor each other."""
