//! Reads `pitot.toml`, and explains its errors.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use super::Settings;

const FILE_BYTES: u64 = 1 << 20;

impl Settings {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let is_small = path.metadata().map_or(true, |file| file.len() <= FILE_BYTES);
        ensure!(is_small, "{} is past the limit of {FILE_BYTES} bytes", path.display());
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        let mut settings: Self = toml::from_str(&text).map_err(|error| {
            // The line itself is left out, since it may hold a password.
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            let key = text
                .lines()
                .nth(line - 1)
                .and_then(|line| line.split_once('='))
                .filter(|(key, _)| {
                    key.trim().chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
                })
                .map(|(key, _)| format!("{}: ", key.trim()));
            let key = key.unwrap_or_default();
            let cause = error.message();
            let help = advice(key.trim_end_matches(": "), cause).map(|help| format!("; {help}")).unwrap_or_default();
            anyhow::anyhow!("{}:{line}: {key}{cause}{help}", path.display())
        })?;
        settings.file = Some(path.to_owned());
        let folder = path.parent().unwrap_or(Path::new(""));
        let python = settings.python.as_mut().filter(|python| python.components().count() > 1);
        let nats = [&mut settings.nats_creds, &mut settings.nats_ca, &mut settings.nats_cert, &mut settings.nats_key];
        let paths = [settings.dags.as_mut(), settings.state.as_mut(), python];
        let kubernetes = [settings.kubeconfig.as_mut(), settings.pod_template.as_mut()];
        for relative in paths.into_iter().chain(kubernetes).chain(nats.map(Option::as_mut)).flatten() {
            ensure!(!relative.as_os_str().is_empty(), "{}: a path is empty; leave its line out", path.display());
            *relative = folder.join(&relative);
        }
        for project in settings.projects.values_mut() {
            project.start_paths_from(folder);
        }
        if let Some(vault) = &mut settings.hashicorp_vault {
            vault.place_files_in(folder);
        }
        if let Some(file) = settings.db.as_deref().and_then(|url| url.strip_prefix("sqlite://")) {
            settings.db = Some(format!("sqlite://{}", folder.join(file).display()));
        }
        Ok(settings)
    }
}

fn advice(key: &str, cause: &str) -> Option<&'static str> {
    Some(match key {
        "token" | "secret_id" if cause.contains("`token_path`") => {
            "Vault's credentials come from PITOT_VAULT_TOKEN and PITOT_VAULT_SECRET_ID, or from files"
        }
        "client_secret" => "it comes from PITOT_OIDC_CLIENT_SECRET, not from this file",
        "openlineage_api_key" => "it comes from PITOT_OPENLINEAGE_API_KEY, not from this file",
        "token" | "secret_key" => "secrets come from PITOT_TOKEN and PITOT_SECRET_KEY, not from this file",
        _ if cause.contains("escape") => "use single quotes, in which a backslash is itself",
        _ if !cause.starts_with("invalid") => return None,
        "listen" => r#"write it as "127.0.0.1:7480""#,
        "queues" => r#"write it as ["default", "gpu"]"#,
        "heartbeat" | "lease" | "retention" | "id_retention" | "audit_retention" | "grace" | "poll_interval"
        | "cache_ttl" => r#"write it with a unit and quotes, as "10s""#,
        "slots" | "max_requests" | "nats_replicas" => "write a number above 0, without quotes",
        _ => return None,
    })
}
