//! Decides which stored name is meant by a name in a request.
//!
//! Space around a name is dropped when the name is stored. Earlier versions kept it, and what they stored must still be
//! reachable, so a name with space means itself if something is stored under exactly that name.

/// Returns `given` without the space around it, unless `is_stored` finds something under `given` itself.
/// `is_stored` is awaited only for a name that has such space.
pub async fn resolve<E>(given: &str, is_stored: impl Future<Output = Result<bool, E>>) -> Result<&str, E> {
    let trimmed = given.trim();
    if trimmed != given && is_stored.await? { Ok(given) } else { Ok(trimmed) }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn space_is_dropped_unless_the_name_was_stored_with_it() {
        assert_eq!(resolve::<()>(" r1\r\n", ready(Ok(false))).await, Ok("r1"));
        assert_eq!(resolve::<()>("r1 ", ready(Ok(true))).await, Ok("r1 "));
    }

    #[tokio::test]
    async fn only_a_name_with_space_costs_a_lookup() {
        assert_eq!(resolve("r 1", ready(Err("looked up"))).await, Ok("r 1"));
        assert_eq!(resolve("r1 ", ready(Err("looked up"))).await, Err("looked up"));
    }
}
