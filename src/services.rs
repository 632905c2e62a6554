//! What one command shares between its parts.

use std::rc::Rc;

use crate::{
    base::{Progress, Result},
    harness::Project,
    model::Models,
};

pub struct Services {
    pub project: Project,
    pub models: Models,
    pub progress: Rc<dyn Progress>,
}

impl Services {
    /// Cheap: neither the cache nor the network is touched until it is needed.
    pub fn new(project: Project, progress: Rc<dyn Progress>) -> Result<Rc<Self>> {
        let models = Models::new(&project.config, &project.repo.state_dir(), progress.clone());
        Ok(Rc::new(Self { project, models, progress }))
    }
}
