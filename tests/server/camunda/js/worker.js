// Works the topic `pay` until its standard input closes, and prints a line of JSON for each task that it gets.
import { BasicAuthInterceptor, Client, Variables } from "camunda-external-task-client-js";

const [baseUrl, username, password] = process.argv.slice(2);
const client = new Client({
  baseUrl,
  interval: 10,
  asyncResponseTimeout: 10000,
  interceptors: new BasicAuthInterceptor({ username, password }),
});

for (const event of ["poll:error", "handler:error"]) {
  client.on(event, (error) => {
    console.error(error);
    process.exit(1);
  });
}
process.stdin.on("end", () => process.exit(0)).resume();

client.subscribe("pay", async ({ task, taskService }) => {
  const order = task.variables.get("order");
  console.log(JSON.stringify([task.businessKey, task.retries, task.errorMessage, order]));
  if (task.businessKey === "declined") {
    await taskService.handleBpmnError(task, "one", "card declined", new Variables().set("reason", "limit"));
  } else if (task.retries === null) {
    await taskService.handleFailure(task, { errorMessage: "busy", errorDetails: "details", retries: 2, retryTimeout: 0 });
  } else {
    await taskService.extendLock(task, 60000);
    const note = await task.variables.get("note").load();
    const results = new Variables().setAll({
      receipt: { items: order.items.length, paid: true },
      at: new Date(Date.UTC(2026, 0, 31, 9)),
      cents: 2 ** 40,
      text: note.content.toString(),
    });
    await taskService.complete(task, results);
  }
});
