package streams

import "github.com/semel-stream/semel/streams/internal/run"

// A State is what an instance is doing. A rebalance is not one, since tasks
// that do not move keep running.
type State int

const (
	// Created is before Run.
	Created = State(run.Created)
	// Starting is checking topics, loading global tables and joining the group.
	Starting = State(run.Starting)
	// Restoring is when some active task is not ready yet. The others run.
	Restoring = State(run.Restoring)
	// Running is when every active task is processing.
	Running = State(run.Running)
	// Recovering is after a failed commit or the loss of all tasks, until the
	// brokers let the instance go on.
	Recovering = State(run.Recovering)
	// Stopping is the last commit.
	Stopping = State(run.Stopping)
	// Stopped is the end of Run, with or without an error.
	Stopped = State(run.Stopped)
)

// String returns the state's name in lower case.
func (s State) String() string { return run.State(s).String() }

// A Role is why an instance has a task.
type Role int

const (
	// Active is the one instance that processes the task's input.
	Active = Role(run.Active)
	// Standby keeps a spare copy of its state.
	Standby = Role(run.Standby)
	// Warmup builds a copy of its state, in order to take over.
	Warmup = Role(run.Warmup)
)

// String returns the role's name in lower case.
func (r Role) String() string { return run.Role(r).String() }

// Status is a snapshot of an instance.
type Status struct {
	// InstanceID is empty until Run has read it from the state directory.
	InstanceID string
	State      State
	Tasks      []TaskStatus
}

// TaskStatus is a snapshot of one task on an instance.
type TaskStatus struct {
	// Source is the first, by name, of the topics that the task reads. With
	// Partition it names the task.
	Source    string
	Partition int32
	Role      Role
	// Restoring says that an active task is not processing yet.
	Restoring bool
	// Lag is how many offsets the task has yet to read: of its inputs if it is
	// processing, else of its changelogs. It is -1 while unknown.
	Lag int64
}

// RestoreProgress describes the restore of one partition of a store.
type RestoreProgress struct {
	Store     string
	Partition int32
	// The restore runs from changelog offset Start to End, and is at Offset.
	Start, Offset, End int64
	// Records is how many it has applied.
	Records int64
	Done    bool
}

// snapshot is the runtime's status, or that of an idle one under streamstest.
func (a *App) snapshot() run.Status {
	if a.instance == nil {
		return run.Status{State: run.Running}
	}
	return a.instance.Status()
}

// Status returns what the instance is doing now.
func (a *App) Status() Status {
	s := a.snapshot()
	status := Status{InstanceID: s.InstanceID, State: State(s.State)}
	for _, t := range s.Tasks {
		status.Tasks = append(status.Tasks, TaskStatus{t.ID.Part, t.ID.Partition, Role(t.Role), t.Restoring, t.Lag})
	}
	return status
}

// Health returns nil if the instance is Running or Restoring, in touch with its
// group, and not stuck in a step for over five minutes. Otherwise it says what
// is wrong.
func (a *App) Health() error {
	if a.instance == nil {
		return nil
	}
	return a.instance.Health()
}
