mod detached;
mod exec;
mod fidelity;
mod harness;
