"""One small reader for each log format. `table.FORMATS` lists them."""
