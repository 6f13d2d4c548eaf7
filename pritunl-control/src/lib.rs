//! The wanted state of Pods: units, commits, deployments and the planner.
