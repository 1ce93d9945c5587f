"""Rules proposed from how runs ended, where no error shows what went wrong."""
