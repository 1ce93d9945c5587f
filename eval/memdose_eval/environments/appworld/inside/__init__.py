"""Scripts that AppWorld's own Python runs. They import nothing of memdose."""
