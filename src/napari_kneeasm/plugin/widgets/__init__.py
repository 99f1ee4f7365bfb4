"""One widget per task, each a form over a function of the API."""
