//! The agents with real servers, and no Kubernetes. `docs/development.md` says how to run this.
