"""What the server and the nodes agree on about the messages between them."""
