//! Logins to registries, from secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pritunl_resolve::Resolver;
use pritunl_spec::{Reference, Sensitive};

use crate::{ControlError, WantedImage, World};

impl World {
    /// The user's name and password for an image's registry, if it names a secret.
    pub fn registry_login(
        &self,
        image: &WantedImage,
    ) -> Result<Option<[Sensitive; 2]>, ControlError> {
        let Some(reference) = &image.source.credentials else { return Ok(None) };
        let resolver = Resolver::new(self, &image.organization);
        let resolver = image.pod.iter().fold(resolver, |it, pod| it.in_pod(pod));
        match self.login(&resolver, reference, image) {
            Some(login) => Ok(Some(login)),
            None => Err(ControlError::refused(
                "credentials_missing",
                format!(
                    "image `{}` needs the text fields `username` and `password` of `{reference}`",
                    image.name
                ),
            )),
        }
    }

    /// From a secret's `username` and `password`, or from its Docker configuration.
    pub(crate) fn login(
        &self,
        resolver: &Resolver<'_>,
        secret: &Reference,
        image: &WantedImage,
    ) -> Option<[Sensitive; 2]> {
        let field = |name| self.secret_field(resolver, secret, name);
        let Some(config) = field(".dockerconfigjson") else {
            return Some([field("username")?, field("password")?]);
        };
        from_docker_config(config.expose(), image.source.registry.as_ref()?.host())
    }
}

pub(crate) fn from_docker_config(config: &str, host: &str) -> Option<[Sensitive; 2]> {
    let config: serde_json::Value = serde_json::from_str(config).ok()?;
    let is_its = |server: &str| {
        let server = server.rsplit("://").next().and_then(|it| it.split('/').next());
        server.is_some_and(|it| it.trim_start_matches("index.").eq_ignore_ascii_case(host))
    };
    let (_, entry) = config["auths"].as_object()?.iter().find(|it| is_its(it.0))?;
    if let (Some(user), Some(password)) = (entry["username"].as_str(), entry["password"].as_str()) {
        return Some([user, password].map(Sensitive::new));
    }
    let joined = String::from_utf8(STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
    joined.split_once(':').map(|(user, password)| [user, password].map(Sensitive::new))
}
