"""Background work: `queue` puts it on the books, `runner` carries it out, and each other module handles one kind."""
