//! The pods command line and the podsd daemon.
