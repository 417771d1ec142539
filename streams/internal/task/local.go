package task

// Local returns the task's one T for a comparable key, so that the steps that
// know the key share it. It starts as zero, and ends with the task.
func Local[T any, Key comparable](t *Task, key Key) *T {
	if t.locals == nil {
		t.locals = make(map[any]any)
	}
	if t.locals[key] == nil {
		t.locals[key] = new(T)
	}
	return t.locals[key].(*T)
}
