// The page's global types. Those of the API are generated from docs/openapi.json by `check`.

import type { components, paths } from "./node_modules/openapi.js";

type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : never;
type Post<R extends Route> = paths[R]["post"];

declare global {
  type Schemas = components["schemas"];
  type Approval = Schemas["Approval"];
  type Decision = Schemas["Decision"];
  type Flight = Schemas["FlightView"];
  type MeshNode = Schemas["NodeOverview"];
  type Message = Schemas["MessageView"];
  type Mode = Schemas["Permissions"];
  type OutputItem = Schemas["OutputItem"];
  type Overview = Schemas["Overview"];
  type Refusal = Schemas["Refusal"];

  type Route = { [P in keyof paths]: paths[P] extends { post: object } ? P : never }[keyof paths];
  type Asked<R extends Route> = Json<NonNullable<Post<R>["requestBody"]>>;
  type Reply<R extends Route> = Post<R>["responses"] extends { 200: infer Ok } ? Json<Ok> : never;

  type Session = import("../../node/web/session.js").Session;
  type Live = import("../../node/web/lib/live.js").Live;
  type Mail = import("../../node/web/lib/mail.js").Mail;
  /** `signal` ends when the view is left, and `back` is the list that it was opened from. */
  type Context = { live: Live; mail: Mail; signal: AbortSignal; back: string };
  type View = (context: Context, path: string) => { element: HTMLElement };
}
