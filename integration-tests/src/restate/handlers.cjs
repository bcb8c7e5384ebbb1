// The handlers that Restate calls in the benchmarks. The only argument is the port.

const { execFile } = require("node:child_process");
const { createServer } = require("node:http2");
const { promisify } = require("node:util");
const restate = require("@restatedev/restate-sdk");

// The SDK needs this function, which Node has only from version 22.
Promise.withResolvers ??= () => {
  const resolvers = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};

const execute = promisify(execFile);
let sleepers = 0;

const work = restate.service({
  name: "work",
  handlers: {
    bash: async (context, script) => {
      await context.run(() => execute("/bin/bash", ["-c", script]));
    },
    // By default, Restate keeps a sleeping handler's stream open for a minute. This one is suspended at once.
    sleep: restate.createServiceHandler({ inactivityTimeout: 0 }, async (context) => {
      sleepers += 1;
      await context.sleep({ days: 1 });
    }),
    sleepers: async () => sleepers,
  },
});

createServer(restate.createEndpointHandler({ services: [work] })).listen(Number(process.argv[2]), "127.0.0.1");
