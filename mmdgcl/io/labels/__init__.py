"""Label files of every format, one module a format, behind the table in `formats`."""
