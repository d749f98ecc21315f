//! The webhook and the controller against a real API server, and no pod. `docs/development.md` says how to run this.
