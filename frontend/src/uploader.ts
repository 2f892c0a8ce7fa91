import { fromEvent } from "file-selector";
import { type DetailedError, Upload } from "tus-js-client";
import { part } from "./dom";

const CHUNK_BYTES = 8_000_000;
const RETRY_DELAYS = [0, 1, 3, 5, 10, 20, 30].map((seconds) => seconds * 1000);
const CUT_OFF = "The upload was cut off. Choose the same files again, and it goes on from where it stopped.";

const pathOf = (file: File & { relativePath?: string }): string => file.relativePath ?? file.name;
const megabytes = (bytes: number): string => (bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 0 });

/** Sends chosen or dropped files at once, and puts the upload's id in the form. A form sent meanwhile waits for it. */
class Uploader extends HTMLElement {
  #upload?: Upload;
  #submitWhenDone = false;

  connectedCallback(): void {
    const picker = part<HTMLInputElement>(this, "[type=file]");
    const takePicked = (event?: Event) => {
      event?.stopPropagation(); // the form has not changed until the files have arrived
      void this.#send([...(picker.files ?? [])]);
      picker.value = ""; // so that the same file, mended, can be chosen again
    };
    picker.addEventListener("change", takePicked);
    takePicked(); // a file may have been chosen before this script arrived
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      this.addEventListener(type, async (event) => {
        event.preventDefault();
        this.classList.toggle("dragging", type === "dragover");
        if (type === "drop") await this.#send((await fromEvent(event)) as File[]);
      });
    }
    this.#form.addEventListener("submit", (event) => {
      if (!this.#upload) return;
      event.preventDefault();
      this.#submitWhenDone = true;
    });
  }

  get #form(): HTMLFormElement {
    return part<HTMLInputElement>(this, "input").form as HTMLFormElement;
  }

  async #send(files: File[]): Promise<void> {
    files.sort((a, b) => (pathOf(a) < pathOf(b) ? -1 : 1)); // a resumed stream must have the same order
    const [first] = files;
    if (!first) return;
    this.#settle("", "");
    part(this, "strong").textContent = files.length > 1 ? `${files.length.toLocaleString("en")} files` : first.name;
    if (files.length > Number(this.getAttribute("most"))) return this.#settle("", this.getAttribute("too-many") ?? "");

    const endpoint = this.getAttribute("url");
    const headers = { "X-CSRFToken": part<HTMLInputElement>(this.#form, "[name=csrfmiddlewaretoken]").value };
    const upload = (this.#upload = new Upload(new Blob(files), {
      endpoint,
      headers,
      chunkSize: CHUNK_BYTES,
      retryDelays: RETRY_DELAYS,
      removeFingerprintOnSuccess: true,
      fingerprint: () => fingerprint([endpoint, ...files.map((file) => [pathOf(file), file.size, file.lastModified])]),
      onShouldRetry: (error) => [0, 409, 502, 503, 504].includes(error.originalResponse?.getStatus() ?? 0),
      onProgress: (sent, total) => this.#show(sent / (total || 1), `${megabytes(sent)} of ${megabytes(total)} MB`),
      onError: (error) => {
        const response = (error as DetailedError).originalResponse;
        this.#settle("", response ? refusal(response.getHeader("Content-Type"), response.getBody()) : CUT_OFF);
      },
      onSuccess: async () => {
        this.#show(1, "Storing…");
        const outcome = await finish(upload.url ?? "", headers, files).catch(() => ({ id: "", problem: CUT_OFF }));
        if (this.#upload === upload) this.#settle(outcome.id, outcome.problem);
      },
    }));
    this.#show(0, "Starting…");
    const earlier = (await upload.findPreviousUploads()).at(-1);
    if (earlier) upload.resumeFromPreviousUpload(earlier);
    if (this.#upload === upload) upload.start();
  }

  #show(share: number, words: string): void {
    Object.assign(part<HTMLProgressElement>(this, "progress"), { hidden: !words, value: share });
    part(this, "[role=status]").textContent = words;
  }

  #settle(id: string, problem: string): void {
    void this.#upload?.abort();
    this.#upload = undefined;
    this.#show(0, "");
    part(this, "[role=alert]").textContent = problem;
    this.classList.toggle("filled", Boolean(id));
    const field = Object.assign(part<HTMLInputElement>(this, "[type=hidden]"), { value: id });
    if (id && this.#submitWhenDone) this.#form.requestSubmit();
    else field.dispatchEvent(new Event("change", { bubbles: true }));
    this.#submitWhenDone = false;
  }
}

/** Hashed, because the browser keeps it and files' names may be people's. */
async function fingerprint(facts: unknown): Promise<string> {
  // Browsers withhold hashing from a plain-HTTP host. An upload there works, but cannot be resumed later.
  if (!crypto.subtle) return crypto.getRandomValues(new Uint32Array(4)).join("-");
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(facts)));
  return btoa(String.fromCharCode(...new Uint8Array(hash)));
}

async function finish(url: string, headers: HeadersInit, files: File[]): Promise<{ id: string; problem: string }> {
  const body = JSON.stringify(files.map((file) => [pathOf(file), file.size]));
  const response = await fetch(url, { method: "POST", headers, body });
  if (response.status === 201) return { id: String((await response.json()).id), problem: "" };
  return { id: "", problem: refusal(response.headers.get("Content-Type"), await response.text()) };
}

function refusal(type: string | null | undefined, text: string): string {
  return type?.startsWith("text/plain") ? text : "The upload was not accepted. Reload the page and try again.";
}

customElements.define("mw-uploader", Uploader);
