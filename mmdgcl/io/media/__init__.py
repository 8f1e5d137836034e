"""Photos, video, live cameras, and the files made from them."""
