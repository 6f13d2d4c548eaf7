//! Templates, appliances and outputs.

use hyper::Method;
use pritunl_spec::Values;

use super::{Client, ClientError};
use crate::bodies::{Install, Patch, Registration, TemplateList};
use crate::{Form, Outcome, PodUpload, RolloutOptions, Settings, Summary, TemplateStatus};

impl Client {
    /// The organisation's templates, by name.
    pub async fn templates(&self) -> Result<Vec<TemplateStatus>, ClientError> {
        let list: TemplateList = self.scoped(Method::GET, &["templates"]).receive().await?;
        Ok(list.templates)
    }

    /// What to ask of whoever deploys a template.
    pub async fn form(&self, template: &str) -> Result<Form, ClientError> {
        self.scoped(Method::GET, &["templates", template]).receive().await
    }

    /// Makes these files a template's current revision, and changes its variables.
    pub async fn register_template(
        &self,
        name: &str,
        upload: &PodUpload,
        variables: &Values,
    ) -> Result<Outcome, ClientError> {
        let body = Registration { upload: upload.clone(), variables: variables.clone() };
        self.change(Method::PUT, &["templates", name]).json(&body)?.receive().await
    }

    /// Forgets a template that no pod is deployed from.
    pub async fn remove_template(&self, name: &str) -> Result<Outcome, ClientError> {
        self.change(Method::DELETE, &["templates", name]).receive().await
    }

    /// Deploys a template as a pod, or updates that pod on the revision and images that it has.
    pub async fn install(
        &self,
        pod: &str,
        template: Option<&str>,
        settings: &Settings,
    ) -> Result<Outcome, ClientError> {
        let body = Install { template: template.map(str::to_owned), settings: settings.clone() };
        self.change(Method::PUT, &["pods", pod, "appliance"]).json(&body)?.receive().await
    }

    /// Begins to move an appliance to its template's current revision and images.
    pub async fn patch(
        &self,
        pod: &str,
        settings: &Settings,
        rollout: &RolloutOptions,
    ) -> Result<Outcome, ClientError> {
        let body = Patch { settings: settings.clone(), rollout: rollout.clone() };
        self.change(Method::POST, &["pods", pod, "patch"]).json(&body)?.receive().await
    }

    /// A pod's outputs and, if it is an appliance, its services and usage text.
    pub async fn outputs(&self, pod: &str) -> Result<Summary, ClientError> {
        self.scoped(Method::GET, &["pods", pod, "outputs"]).receive().await
    }

    /// The variables that every appliance gets when it is deployed or patched.
    pub async fn site_variables(&self) -> Result<Values, ClientError> {
        self.call(Method::GET, &["site"]).receive().await
    }

    /// Changes those. A null removes one.
    pub async fn set_site_variables(&self, changes: &Values) -> Result<Outcome, ClientError> {
        let call =
            self.call(Method::PATCH, &["site"]).query("dry_run", self.dry_run.then_some(true));
        call.json(changes)?.receive().await
    }
}
