//! Makes one host run the deployments assigned to it.
