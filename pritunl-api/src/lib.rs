//! The HTTP API of Pods: wire types, client and server.
