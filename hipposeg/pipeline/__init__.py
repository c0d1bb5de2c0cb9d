"""One scan from file to verdict. Each stage is a module, and `run` lists them in order."""
