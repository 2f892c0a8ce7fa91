import { part } from "./dom";

/** Sends a chosen or dropped file at once, and puts its id in the form. A form sent meanwhile waits for it. */
class Uploader extends HTMLElement {
  #request?: XMLHttpRequest;
  #submitWhenDone = false;

  connectedCallback(): void {
    const picker = part<HTMLInputElement>(this, "[type=file]");
    const takePicked = () => {
      this.#send(picker.files?.[0]);
      picker.value = ""; // so that the same file, mended, can be chosen again
    };
    picker.addEventListener("change", takePicked);
    takePicked(); // a file may have been chosen before this script arrived
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      this.addEventListener(type, (event) => {
        event.preventDefault();
        this.classList.toggle("dragging", type === "dragover");
        if (type === "drop") this.#drop([...(event.dataTransfer?.files ?? [])]);
      });
    }
    this.#form.addEventListener("submit", (event) => {
      if (!this.#request) return;
      event.preventDefault();
      this.#submitWhenDone = true;
    });
  }

  get #form(): HTMLFormElement {
    return part<HTMLInputElement>(this, "input").form as HTMLFormElement;
  }

  #drop(files: File[]): void {
    if (files.length > 1) this.#settle("", "Drop one file at a time.");
    else this.#send(files[0]);
  }

  #send(file?: File): void {
    if (!file) return;
    this.#settle("", "");
    part(this, "strong").textContent = file.name;
    if (file.size > Number(this.getAttribute("limit"))) return this.#settle("", this.getAttribute("too-large") ?? "");

    const body = new FormData();
    body.set("csrfmiddlewaretoken", part<HTMLInputElement>(this.#form, "[name=csrfmiddlewaretoken]").value);
    body.set("file", file);
    const bar = Object.assign(part<HTMLProgressElement>(this, "progress"), { hidden: false, value: 0 });
    const request = (this.#request = new XMLHttpRequest()); // fetch reports no progress of an upload
    request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
    request.onerror = () => this.#settle("", "The upload was cut off. Choose the file again.");
    request.onload = () => {
      if (request.status === 201) return this.#settle(JSON.parse(request.responseText).id, "");
      const explained = request.getResponseHeader("Content-Type")?.startsWith("text/plain");
      this.#settle("", explained ? request.responseText : "The file was not accepted. Reload the page and try again.");
    };
    request.open("POST", this.getAttribute("url") ?? "");
    request.send(body);
  }

  #settle(id: string, problem: string): void {
    this.#request?.abort();
    this.#request = undefined;
    part<HTMLInputElement>(this, "[type=hidden]").value = id;
    part(this, "[role=alert]").textContent = problem;
    part(this, "progress").hidden = !id;
    if (id && this.#submitWhenDone) this.#form.requestSubmit();
    this.#submitWhenDone = false;
  }
}

customElements.define("mw-uploader", Uploader);
