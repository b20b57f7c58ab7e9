"""ZeroMQ sockets and the clients that use them."""
