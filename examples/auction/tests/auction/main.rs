//! The auction: its rules through the test kit, its own binary, and the guide that quotes it.

mod appliance;
mod guide;
mod rules;
