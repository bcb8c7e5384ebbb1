//! A generation's side of restarts: it starts and stops its roles as the keeper tells it to.

use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use pitot_bus::{Forwarding, Outage};
use pitot_worker::{Executor, Generation, HeldSlots, file_limit};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Service;
use super::exec::Binary;
use super::link::{Link, stream_of};
use super::messages::{Inheritance, Order, PROTOCOL, Report, Stage};
use super::site::Site;
use crate::node::{self, Footing, Node, SHUTDOWN_TIMEOUT, Shutdown};
use crate::resources::Resources;
use crate::state::{AddressFile, StateFolder};

/// A generation whose roles have started.
pub struct Running<'a> {
    service: &'a Service<'a>,
    keeper: KeeperLink,
    pub node: Node,
    /// A copy of the node's listening socket, which keeps the port while the node is halted.
    listener: TcpListener,
    /// It is kept so that the roles can start again, whatever has become of the files that it was made from.
    executor: Option<Executor>,
    /// The nodes that this process ran before a restart failed, until their tasks have ended.
    earlier_nodes: JoinSet<()>,
    forwarding: Option<Forwarding>,
    address: AddressFile,
}

impl<'a> Running<'a> {
    /// Starts the generation that runs in the keeper's own process.
    pub async fn first(service: &'a Service<'a>, footing: Footing, link: Link) -> Result<Self> {
        let keeper = KeeperLink::new(link, footing.shutdown.clone(), footing.generation.slots.clone(), || ());
        let listener = footing.listener.try_clone()?;
        let executor = footing.executor.clone();
        Self::with(service, keeper, service.start(footing).await?, listener, executor)
    }

    /// Starts a later generation, and returns once it serves.
    pub async fn take_over(service: &'a Service<'a>, link: Link) -> Result<Self> {
        let binary = Binary::own();
        let (inheritance, mut files) = link.receive::<Inheritance>().await.context("cannot hear the running Pitot")?;
        ensure!(
            inheritance.protocol == PROTOCOL,
            "this release cannot take over from the running one; stop Pitot, and start it again"
        );
        // If the keeper is killed, this process must end as abruptly. Its guard then kills its tasks.
        let mut keeper = KeeperLink::new(link, Shutdown::default(), HeldSlots::default(), || std::process::exit(1));
        if let Some(soft_limit) = inheritance.file_limit {
            file_limit::inherit(soft_limit)?;
        }
        let site = Site::of(service.settings)?;
        service.settings.lease_timing()?;
        let store = site.inspect_store(&inheritance.site, service.settings).await?;
        let reason_to_drain = site.reason_to_drain(&inheritance.site, service, store.format().await?)?;
        let keeps_port = site.listen == inheritance.site.listen;
        let listener = match files.pop().filter(|_| keeps_port) {
            Some(inherited) => TcpListener::from(inherited),
            None => node::listen(service.settings).await?,
        };
        let state = StateFolder::inherit(service.settings.state(), inheritance.own_folder.into())?;
        let executor = node::executor(service.settings, service.roles(), &store, &state).await?;
        if let Some(broker) = service.settings.broker()?.filter(|_| reason_to_drain.is_some()) {
            // The bus is opened after the migration, from which there is no way back. So it is tried before.
            crate::prefix::join(&broker, &store, true).await?;
        }
        drop(store);
        let port_is_served = keeps_port && reason_to_drain.is_none();
        let resources = if let Some(reason) = reason_to_drain {
            keeper.wait_to_lead(Stage::NeedsDrain(reason)).await?;
            service.open(state).await?
        } else {
            let resources = service.open(state).await?;
            for socket in keeper.wait_to_lead(Stage::Prepared).await? {
                resources.bus.serve_bridge(socket);
            }
            resources
        };

        let footing = keeper.footing(resources, &listener, executor.clone(), &inheritance.worker_id)?;
        let mut node = service.start(Footing { port_is_served, ..footing }).await?;
        node.until_serving().await?;
        let running = Self::with(service, keeper, node, listener, executor)?;
        let introduction = Report::Introduction { site, binary, version: env!("CARGO_PKG_VERSION").to_owned() };
        running.keeper.link.send(&introduction, &[running.listener.as_fd()]).await?;
        if !keeps_port {
            tracing::info!("now listening at {}", running.node.url);
        }
        running.keeper.reach(Stage::Serving).await;
        Ok(running)
    }

    fn with(
        service: &'a Service<'a>,
        keeper: KeeperLink,
        node: Node,
        listener: TcpListener,
        executor: Option<Executor>,
    ) -> Result<Self> {
        let address = node.resources.state.write_address(&node.url)?;
        Ok(Self { service, keeper, node, listener, executor, earlier_nodes: JoinSet::new(), forwarding: None, address })
    }

    /// Runs until this generation has been stopped, or has been replaced and has no task left.
    pub async fn follow_orders(mut self) -> Result<()> {
        loop {
            let (order, socket) = tokio::select! {
                order = self.keeper.next_order() => order?,
                error = self.node.failure() => {
                    // The keeper then stops every generation.
                    self.keeper.link.tell(&Report::failed(&error)).await;
                    continue;
                }
            };
            match (order, socket) {
                (Order::PauseWorker, _) => {
                    self.node.pause_worker();
                    self.keeper.report_slots().await;
                }
                (Order::StepDown, _) => {
                    self.node.step_down().await;
                    self.keeper.report_slots().await;
                    self.keeper.reach(Stage::SteppedDown).await;
                }
                (Order::Halt, _) => {
                    while self.earlier_nodes.join_next().await.is_some() {}
                    self.node.halt().await;
                    self.keeper.reach(Stage::SteppedDown).await;
                }
                (Order::Resume { worker_id }, _) => self.resume(&worker_id).await?,
                (Order::ForwardBus, Some(socket)) => {
                    self.forwarding = Some(self.node.resources.bus.forward_over(socket))
                }
                (Order::ServeBus, Some(socket)) => self.node.resources.bus.serve_bridge(socket),
                (Order::Retire, _) => return self.retire().await,
                (Order::Stop, _) => {
                    drop(self.listener);
                    self.earlier_nodes.join_all().await;
                    self.node.stop().await;
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    /// Starts a new node in this process, after the new generation has failed. The old node ends with its tasks.
    async fn resume(&mut self, worker_id: &str) -> Result<()> {
        self.forwarding = None;
        self.keeper.slot_reporter.abort_all();
        self.node.step_down().await;
        let mut outage = Outage::of("start the roles again");
        let node = loop {
            match self.start_again(worker_id).await {
                Err(error) if is_outage(&error) && !self.keeper.shutdown.drain.is_cancelled() => {
                    outage.pause(error).await
                }
                outcome => break outcome?,
            }
        };
        outage.end();
        // The failed generation may have replaced the file.
        match node.resources.state.write_address(&node.url) {
            Ok(address) => self.address = address,
            Err(error) => tracing::warn!("cannot write the address to the state folder: {error}"),
        }
        let mut earlier = std::mem::replace(&mut self.node, node);
        earlier.leave_the_port().await;
        self.earlier_nodes.spawn(async move { earlier.finish().await });
        self.keeper.reach(Stage::Serving).await;
        Ok(())
    }

    async fn start_again(&self, worker_id: &str) -> Result<Node> {
        let resources = self.node.resources.clone();
        // This fails if the new generation has migrated the store.
        resources.store.format().await?;
        self.service.start(self.keeper.footing(resources, &self.listener, self.executor.clone(), worker_id)?).await
    }

    async fn retire(self) -> Result<()> {
        let Self { mut keeper, mut node, listener, earlier_nodes, mut forwarding, address, .. } = self;
        drop(listener);
        drop(address);
        node.leave_the_port().await;
        keeper.reach(Stage::Retired).await;
        let resources = node.resources.clone();
        let mut finishing = std::pin::pin!(async { tokio::join!(node.finish(), earlier_nodes.join_all()) });
        loop {
            tokio::select! {
                _ = &mut finishing => break,
                order = keeper.next_order() => {
                    if let (Order::ForwardBus, Some(socket)) = order? {
                        drop(forwarding.replace(resources.bus.forward_over(socket)));
                    }
                }
            }
        }
        // The store is not closed. On SQLite that would hold up the writes of the generation that goes on.
        _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, resources.flush_bus()).await;
        Ok(())
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    use pitot_store::Error;
    error.downcast_ref::<Error>().is_some_and(|error| !error.is_permanent() && !matches!(error, Error::Refused(_)))
}

/// A generation's end of its link to the keeper.
struct KeeperLink {
    link: Link,
    orders: mpsc::UnboundedReceiver<(Order, Option<OwnedFd>)>,
    shutdown: Shutdown,
    slots: HeldSlots,
    slot_reporter: JoinSet<()>,
}

impl KeeperLink {
    /// Starts a task that reads the orders. It carries out those that must not wait for the one before.
    fn new(link: Link, shutdown: Shutdown, slots: HeldSlots, when_closed: fn()) -> Self {
        let (sender, orders) = mpsc::unbounded_channel();
        let keeper = link.clone();
        let Shutdown { drain, kill_tasks } = shutdown.clone();
        let held_elsewhere = slots.elsewhere.clone();
        tokio::spawn(async move {
            while let Ok((order, mut files)) = keeper.receive::<Order>().await {
                match order {
                    Order::Drain => drain.cancel(),
                    Order::KillTasks => kill_tasks.cancel(),
                    Order::SlotsHeld(count) => _ = held_elsewhere.send_replace(count),
                    order => _ = sender.send((order, files.pop())),
                }
            }
            when_closed();
        });
        Self { link, orders, shutdown, slots, slot_reporter: JoinSet::new() }
    }

    /// Waits for an order, and the socket that comes with it. It is safe to cancel.
    async fn next_order(&mut self) -> Result<(Order, Option<UnixStream>)> {
        let Some((order, socket)) = self.orders.recv().await else { bail!("the link to the first process has broken") };
        Ok((order, socket.map(stream_of).transpose()?))
    }

    async fn reach(&self, stage: Stage) {
        self.link.tell(&Report::Reached(stage)).await;
    }

    /// Reports `stage`, and waits for [`Order::Lead`]. Returns the sockets over which earlier generations need the bus.
    async fn wait_to_lead(&mut self, stage: Stage) -> Result<Vec<UnixStream>> {
        self.reach(stage).await;
        let mut bridges = Vec::new();
        loop {
            match self.next_order().await? {
                (Order::Lead, _) => return Ok(bridges),
                (_, socket) => bridges.extend(socket),
            }
        }
    }

    /// Reports the slots that are held, now and whenever that changes.
    async fn report_slots(&mut self) {
        self.slot_reporter.shutdown().await;
        let mut held = self.slots.here.subscribe();
        let link = self.link.clone();
        let count = *held.borrow_and_update();
        link.tell(&Report::SlotsHeld(count)).await;
        self.slot_reporter.spawn(async move {
            while held.changed().await.is_ok() {
                let count = *held.borrow_and_update();
                link.tell(&Report::SlotsHeld(count)).await;
            }
        });
    }

    fn footing(
        &self,
        resources: Arc<Resources>,
        listener: &TcpListener,
        executor: Option<Executor>,
        worker_id: &str,
    ) -> Result<Footing> {
        Ok(Footing {
            resources,
            listener: listener.try_clone()?,
            port_is_served: false,
            executor,
            generation: Generation::new(worker_id.into(), false, self.slots.clone()),
            shutdown: self.shutdown.clone(),
        })
    }
}
