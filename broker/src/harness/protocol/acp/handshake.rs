//! From a new process to a session with the right model and mode.

use agent_client_protocol::{
    JsonRpcRequest,
    schema::ProtocolVersion,
    v1::schema::{
        AuthenticateRequest, ClientCapabilities, ClientSessionCapabilities, EnvVariable,
        Implementation, InitializeRequest, InitializeResponse, LoadSessionRequest, McpServer,
        McpServerStdio, NewSessionRequest, NoticeCapabilities, ResumeSessionRequest,
        SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
        SessionConfigSelectOptions, SessionId, SetSessionConfigOptionRequest,
        SetSessionModeRequest,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{failure, needs_login, opencode};
use crate::{
    harness::{
        Failure, Launch, TOOL_SERVER, ToolServer,
        link::Link,
        models,
        protocol::{
            Json,
            rpc::{Refusal, Rpc},
        },
    },
    turn::{Observed, Permissions},
};

pub(super) struct Opening<'a> {
    rpc: &'a mut Rpc,
    link: &'a mut Link,
    launch: &'a Launch,
    pub(super) session: SessionId,
    models: Models,
}

#[derive(Default)]
struct Models {
    /// The config option that selects one. Agents from before those take `session/set_model`.
    option: Option<String>,
    current: Option<String>,
    listed: Vec<String>,
}

impl<'a> Opening<'a> {
    pub(super) async fn begin(
        rpc: &'a mut Rpc,
        link: &'a mut Link,
        launch: &'a Launch,
    ) -> Result<Self, Failure> {
        let session = SessionId::new(launch.resume.clone().unwrap_or_default());
        let mut this = Self { rpc, link, launch, session, models: Models::default() };
        let agent = this.initialize().await?;
        let mut opened = this.open(&agent).await?;
        // Only methods that use stored credentials are tried. Others would wait for a browser.
        for &method in launch.harness.preset().map_or(&[][..], |preset| preset.stored_logins) {
            if opened.as_ref().is_err_and(needs_login)
                && agent.auth_methods.iter().any(|offered| &*offered.id().0 == method)
                && this.call(AuthenticateRequest::new(method)).await?.is_ok()
            {
                opened = this.open(&agent).await?;
            }
        }
        let opened = opened.map_err(|refusal| match &launch.resume {
            Some(_) if !needs_login(&refusal) => launch.harness.session_lost(&refusal.message),
            _ => failure(this.link, &refusal),
        })?;
        if launch.resume.is_none() {
            let id = opened["sessionId"].string();
            this.session = id.ok_or_else(|| launch.harness.failed("opened no session"))?.into();
        }
        this.models = Models::of(&opened);
        Ok(this)
    }

    pub(super) async fn configure(&mut self) -> Result<Observed, Failure> {
        let launch = self.launch;
        if let Some(mode) = launch.harness.preset().and_then(|preset| preset.asking_mode)
            && launch.permissions != Permissions::Full
        {
            self.require(SetSessionModeRequest::new(self.session.clone(), mode)).await?;
        }
        let mut resolved_model = None;
        if let Some(typed) = &launch.model {
            let listed = self.usable_models().unwrap_or_default();
            self.select(resolved_model.insert(models::resolve(typed, &listed))).await?;
        }
        if let Some(model) = &self.models.current
            && launch.model.as_ref() != Some(model)
            && opencode::is_unchosen(launch, model)
        {
            self.usable_models()?;
            return Err(opencode::no_default_model(launch));
        }
        let (session, model) = (Some(self.session.to_string()), self.models.current.take());
        Ok(Observed { session, resolved_model, model, ..Observed::default() })
    }

    /// The models of providers that the user has set up.
    pub(super) fn usable_models(&self) -> Result<Vec<String>, Failure> {
        let mut usable = self.models.listed.clone();
        usable.retain(|model| !opencode::is_unchosen(self.launch, model));
        if usable.is_empty() && !self.models.listed.is_empty() {
            return Err(self.launch.harness.logged_out("no provider is set up"));
        }
        Ok(usable)
    }

    async fn initialize(&mut self) -> Result<InitializeResponse, Failure> {
        // Without notices, Kimi writes its retries into the answer.
        let notices = ClientSessionCapabilities::new().notices(NoticeCapabilities::new());
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(ClientCapabilities::new().session(notices))
            .client_info(Implementation::new("scout", env!("CARGO_PKG_VERSION")));
        let agent = InitializeResponse::deserialize(self.require(hello).await?).ok();
        let agent = agent.filter(|agent| agent.protocol_version == ProtocolVersion::V1);
        agent.ok_or_else(|| self.launch.harness.failed("does not speak version 1 of ACP"))
    }

    async fn open(
        &mut self,
        agent: &InitializeResponse,
    ) -> Result<Result<Value, Refusal>, Failure> {
        let (session, cwd, can) =
            (self.session.clone(), &self.launch.cwd, &agent.agent_capabilities);
        let servers = Vec::from_iter(ToolServer::of(self.launch).map(|server| {
            let env = server.env.iter().map(|(name, value)| EnvVariable::new(name, value));
            let stdio = McpServerStdio::new(TOOL_SERVER, server.command);
            McpServer::Stdio(stdio.args(server.args.map(Into::into).into()).env(env.collect()))
        }));
        if self.launch.resume.is_none() {
            self.call(NewSessionRequest::new(cwd).mcp_servers(servers)).await
        } else if can.session_capabilities.resume.is_some() {
            self.call(ResumeSessionRequest::new(session, cwd).mcp_servers(servers)).await
        } else if can.load_session {
            self.call(LoadSessionRequest::new(session, cwd).mcp_servers(servers)).await
        } else {
            Err(self.launch.harness.session_lost("it cannot reopen sessions"))
        }
    }

    async fn select(&mut self, model: &str) -> Result<(), Failure> {
        let session = self.session.clone();
        if let Some(option) = self.models.option.clone() {
            let set = SetSessionConfigOptionRequest::new(session, option, model);
            self.models = Models::of(&self.require(set).await?);
        } else {
            let params = json!({"sessionId": session, "modelId": model});
            let set = self.rpc.call(self.link, "session/set_model", params).await?;
            set.map_err(|refusal| {
                let said = refusal.message;
                self.launch.harness.failed(format_args!("did not take the model {model}: {said}"))
            })?;
            // Its reply does not say which model it now has.
            self.models.current = None;
        }
        Ok(())
    }

    async fn require(
        &mut self,
        request: impl JsonRpcRequest + Serialize,
    ) -> Result<Value, Failure> {
        self.call(request).await?.map_err(|refusal| failure(self.link, &refusal))
    }

    async fn call(
        &mut self,
        request: impl JsonRpcRequest + Serialize,
    ) -> Result<Result<Value, Refusal>, Failure> {
        let method = request.method().to_owned();
        self.rpc.call(self.link, &method, request).await
    }
}

impl Models {
    fn of(response: &Value) -> Self {
        let options = response["configOptions"].items().iter();
        let options = options.filter_map(|option| SessionConfigOption::deserialize(option).ok());
        for option in options {
            if let SessionConfigKind::Select(select) = option.kind
                && (option.category == Some(SessionConfigOptionCategory::Model)
                    || &*option.id.0 == "model")
            {
                let choices = match select.options {
                    SessionConfigSelectOptions::Ungrouped(choices) => choices,
                    SessionConfigSelectOptions::Grouped(groups) => {
                        groups.into_iter().flat_map(|group| group.options).collect()
                    }
                    _ => Vec::new(),
                };
                return Self {
                    option: Some(option.id.to_string()),
                    current: Some(select.current_value.to_string()),
                    listed: choices.iter().map(|choice| choice.value.to_string()).collect(),
                };
            }
        }
        let models = &response["models"];
        let listed = models["availableModels"].each("modelId");
        Self { option: None, current: models["currentModelId"].string(), listed }
    }
}
