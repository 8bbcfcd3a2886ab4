//! What the runtime knows of running code: where it is, what its frames hold, and how to call it.

mod call;
pub mod code;
pub mod continuation;
pub mod foreign;
pub mod frame;
mod frame_memo;
mod hooks;
mod keeper;
pub mod origin;
mod value;

pub use frame::{Activation, Frame, Frames};
pub use hooks::{Deflated, Executor, Library, NativeFunction, Outcome};
pub use value::{Arguments, Value};
