//! What one command shares between its parts.

use std::rc::Rc;

use crate::{
    base::{Progress, Result},
    config::BudgetConfig,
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
        project.repo.undo_broken_move()?;
        Ok(Self::of(project, progress))
    }

    /// For a command that only looks. It has no budget, so no model is called and no command of the config runs.
    pub fn looking(mut project: Project, progress: Rc<dyn Progress>) -> Result<Rc<Self>> {
        project.config.budget = BudgetConfig { calls: Some(0), ..BudgetConfig::default() };
        Ok(Self::of(project, progress))
    }

    fn of(project: Project, progress: Rc<dyn Progress>) -> Rc<Self> {
        let models = Models::new(&project.config, &project.repo.state_dir(), progress.clone());
        Rc::new(Self { project, models, progress })
    }
}
