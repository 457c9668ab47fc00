// Sends edits one after another, so that none is lost however fast the keys are pressed.

export class EditQueue {
  pending = [];
  deferred = [];

  /** `apply(answer)` shows the result of an edit; `refresh()` shows the store as it is now. */
  constructor(scoreView, apply, refresh) {
    Object.assign(this, { scoreView, apply, refresh });
    scoreView.root.dataset.unsaved = 0;
    const warn = (event) => this.pending.length && event.preventDefault();
    addEventListener("beforeunload", warn, { signal: scoreView.abortController.signal });
  }

  /** Call an endpoint with `values` and with `seen_revision`, the revision displayed when it is sent. */
  add(name, values) {
    this.pending.push({ name, values });
    this.scoreView.root.dataset.unsaved = this.pending.length;
    if (this.pending.length === 1) this.processQueue();
  }

  /** Run `action` once all pending edits are saved, for an edit that depends on their outcome. */
  whenDone(action) {
    this.deferred.push(action);
  }

  async processQueue() {
    const { scoreView, pending } = this;
    let errorMessage = null;
    while (pending.length) {
      scoreView.showMessage(pending.length > 1 ? `Saving ${pending.length} edits…` : "Saving…");
      try {
        const response = await scoreView.host.call(pending[0].name, {
          ...pending[0].values,
          seen_revision: scoreView.passage.revision,
        });
        await this.apply(response);
        scoreView.showMessage(response.message, "saved");
      } catch (error) {
        errorMessage = error.message;
        if (error.kind === "ConflictError" || !error.kind) {
          if (error.kind)
            await this.refresh().then(
              () => (errorMessage += " This view is now up to date."),
              () => {},
            );
          // The remaining edits were based on the same stale view.
          const dropped = pending.splice(1).length;
          if (dropped)
            errorMessage += ` ${dropped} later ${dropped > 1 ? "edits were" : "edit was"} not saved either.`;
        }
      }
      pending.shift();
      scoreView.root.dataset.unsaved = pending.length;
    }
    const deferred = this.deferred.splice(0);
    if (errorMessage) scoreView.showMessage(errorMessage, "error");
    else for (const action of deferred) action();
  }
}
