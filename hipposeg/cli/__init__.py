"""The command line. Only this package prints, and heavy imports wait until a command needs them."""
