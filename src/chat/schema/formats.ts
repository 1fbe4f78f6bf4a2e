const LEAP_YEAR = String.raw`(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`;
const DAY = String.raw`((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`;
const DATE = String.raw`(\d{4}-${DAY}|${LEAP_YEAR}-02-29)`;
const CLOCK = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`${CLOCK}:[0-5]\d(\.\d{1,9})?(Z|[+-]${CLOCK})`;
const LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?";
const HOST = String.raw`${LABEL}(\.${LABEL})`;
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const IPV4 = String.raw`${OCTET}(\.${OCTET}){3}`;
const HEX = "[0-9a-fA-F]";
const URI_TEXT = String.raw`([\w.~!$&'()*+,;=:@/?-]|%${HEX}{2})*`;
const URI = String.raw`[a-z][a-z0-9+.-]{0,15}://[A-Za-z0-9][\w.-]*(:\d{1,5})?([/?]${URI_TEXT})?(#${URI_TEXT})?`;
const HOURS = String.raw`T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S)`;
const DURATION = String.raw`P((\d{1,6}Y(\d{1,6}M(\d{1,6}D)?)?|\d{1,6}M(\d{1,6}D)?|\d{1,6}D)(${HOURS})?|${HOURS}|\d{1,6}W)`;
const IPV6 = `${HEX}{1,4}(:${HEX}{1,4}){7}|(${HEX}{1,4}(:${HEX}{1,4}){0,3})?::(${HEX}{1,4}(:${HEX}{1,4}){0,2})?`;

export interface Format {
  /** A pattern for its usual forms, all of which are valid. Absent if the format cannot be enforced. */
  usual?: string;
  /** A pattern that is found in every valid text, for ruling the format out. */
  trace: string;
}

const TABLE: [names: string, usual: string | undefined, trace: string][] = [
  ["date", DATE, String.raw`^\d+-\d+-\d+$`],
  ["time", TIME, String.raw`^\d+:`],
  ["date-time", `${DATE}T${TIME}`, String.raw`^\d+-\d+-\d+\D`],
  ["duration", DURATION, "^[+-]?P"],
  ["email idn-email", String.raw`[\w+-]+(\.[\w+-]+)*@${HOST}{1,4}`, "@"],
  ["hostname idn-hostname", `${HOST}{0,5}`, "^[^ /:@]*$"],
  ["ipv4", IPV4, String.raw`^\d+(\.\d+){3}$`],
  ["ipv6", IPV6, `^${HEX}*:`],
  ["uri iri", URI, String.raw`^[A-Za-z][\w+.-]*:`],
  ["uri-reference iri-reference", String.raw`${URI}|[\w.-]*(/[\w.-]+)*`, ""],
  ["json-pointer", "(/([^/~]|~[01])*)*", "^(/|$)"],
  ["uuid", `${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}`, `${HEX}{8}-`],
  // pydantic's own. To other validators they are notes, so no text is ruled out by them.
  ...[1, 3, 4, 5, 6, 7, 8].map((version): [string, string, string] => [
    `uuid${version}`,
    `${HEX}{8}-${HEX}{4}-${version}${HEX}{3}-[89abAB]${HEX}{3}-${HEX}{12}`,
    "",
  ]),
  ["ipvanyaddress", `${IPV4}|${IPV6}`, ""],
  ["regex uri-template relative-json-pointer", undefined, ""],
];

/** The formats of the specification, and some of pydantic's. Any other is a note. */
export const FORMATS = new Map<string | undefined, Format>(
  // The flag keeps `\d` and `\w` to ASCII.
  TABLE.flatMap(([names, usual, trace]) =>
    names.split(" ").map((name) => [name, { usual: usual && `(?a)^(${usual})$`, trace }]),
  ),
);
