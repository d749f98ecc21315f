//! Scenarios that touch nodes or the operator. nextest runs these last, and one at a time.

mod addresses;
mod chaos;
mod controller;
mod drains;
mod installation;
mod libraries;
mod outage;
mod patroni;
mod readme;
mod standby;
mod upgrade;
mod webhook;
