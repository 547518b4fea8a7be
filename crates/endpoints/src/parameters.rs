//! Which parameters a request may carry. Any not refused here is accepted and has no effect.

use despina_serving::{Quoted, Result, failure, require};

/// Checks the name of a parameter of the request itself.
pub fn check_on_request(name: &str) -> Result<()> {
    let is_reserved = name.starts_with("triton_") && name != "triton_enable_empty_final_response";
    require!(
        !is_reserved,
        "parameter {}: names that start with 'triton_' are reserved",
        Quoted(name)
    );
    Ok(())
}

/// Checks the name of a parameter of an input or output. To ignore these would change the answer.
pub fn check_on_tensor(tensor: &str, name: &str) -> Result<()> {
    let feature = match name {
        "classification" => "classification",
        "shared_memory_region" => "shared memory",
        _ => return Ok(()),
    };
    Err(failure!(
        Unsupported,
        "tensor {} asks for {feature}, which is not supported",
        Quoted(tensor)
    ))
}
