//! The layouts and conventions that generated code and the VM share.
