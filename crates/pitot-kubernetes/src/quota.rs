//! Tells a quota that is full at the moment from one that can never hold a pod.

use pitot_model::definition::parse_quantity;

/// Reads the API server's refusal, which ends as in
/// `exceeded quota: team, requested: cpu=2,pods=1, used: cpu=3,pods=2, limited: cpu=4,pods=2`.
pub(crate) fn is_only_full(message: &str) -> bool {
    // A new quota refuses every pod until its controller has counted what is in use.
    message.contains("status unknown for quota") || would_fit_alone(message).unwrap_or(false)
}

fn would_fit_alone(message: &str) -> Option<bool> {
    let (_, details) = message.split_once("exceeded quota: ")?;
    let requested = amounts(details.split_once(", requested: ")?.1)?;
    let limits = amounts(details.split_once(", limited: ")?.1)?;
    Some(requested.iter().all(|(name, amount)| limits.iter().any(|(other, limit)| other == name && amount <= limit)))
}

/// Reads the list of `name=amount` with which `text` starts.
fn amounts(text: &str) -> Option<Vec<(&str, f64)>> {
    let pairs = text.split(", ").next()?.split(',').map(|pair| pair.split_once('='));
    pairs.map(|pair| pair.and_then(|(name, amount)| Some((name, parse_quantity(amount)?)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_waits_only_if_it_can_ever_fit() {
        let refusal = |requested: &str| {
            format!(
                "pods \"a\" is forbidden: exceeded quota: team, requested: {requested}, \
                 used: limits.memory=1Gi,pods=2, limited: limits.memory=1Gi,pods=2"
            )
        };
        assert!(is_only_full(&refusal("limits.memory=1024Mi,pods=1")));
        assert!(!is_only_full(&refusal("limits.memory=1025Mi,pods=1")));
        assert!(!is_only_full("pods \"a\" is forbidden: failed quota: team: must specify limits.cpu for: base"));
    }
}
