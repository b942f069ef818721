import { connect, follow, ServiceError, unwrap, type Service } from "./index.js";

declare const process: { argv: string[] };

async function refused(work: () => Promise<unknown>) {
  await work().catch((error) => error instanceof ServiceError && console.log("refused", error.status, error.code));
}

/** Cuts the first stream off in the middle of a frame, as a network might. */
function dropOnce(service: Service) {
  let dropped = false;
  service.use({
    async onResponse({ schemaPath, response }) {
      if (dropped || !schemaPath.endsWith("/events")) return;
      dropped = true;
      const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
      let text = "";
      while (!text.includes("id: 3")) text += (await reader.read()).value;
      await reader.cancel();
      return new Response(text.slice(0, text.indexOf("id: 3") + 20));
    },
  });
}

const service = connect(process.argv[2], process.argv[3]);
dropOnce(service);
const task = { repository: "sample", prompt: "Write a file." };

// @ts-expect-error There is no such mode.
const _wrong = () => service.POST("/v1/runs", { body: { ...task, settings: { mode: "reckless" } } });
await refused(async () => unwrap(await service.POST("/v1/runs", { body: { ...task, base: "main" } })));

const { id } = unwrap(await service.POST("/v1/runs", { body: { ...task, settings: { mode: "ask" } } }));
const seqs = [];
for await (const frame of follow(service, id)) {
  if ("seq" in frame) seqs.push(frame.seq);
  if (frame.type === "tool_finished") console.log(frame.tool, frame.outcome);
  if (frame.type === "approval_requested") {
    const params = { path: { id, seq: frame.seq } };
    unwrap(await service.POST("/v1/runs/{id}/approvals/{seq}", { params, body: { approved: true } }));
  }
}
console.log(seqs.join());

const params = { path: { id } };
const run = unwrap(await service.GET("/v1/runs/{id}", { params }));
console.log(run.status, run.result?.answer);
const patch = unwrap(await service.GET("/v1/runs/{id}/patch", { params, parseAs: "text" }));
console.log(patch.trim().split("\n").pop());
await refused(() => follow(service, "missing").next());
