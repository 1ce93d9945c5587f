"""One short reader for each log format. `table.py` lists them."""
