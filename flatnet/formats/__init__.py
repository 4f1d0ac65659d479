"""One module for each kind of model file. A format only reports what a file holds."""
