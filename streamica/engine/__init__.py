"""The state of a stream, with no sockets, files, threads or clock."""
