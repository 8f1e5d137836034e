"""`mmdgcl serve`: the HTTP API and the page, over `mmdgcl.apis`. It needs the extra `serve`."""
