import { DataSource } from "typeorm";

import { Order } from "./order.js";

class Shop extends DataSource {
  // schema:drop and the option dropSchema call this too.
  override async dropDatabase(): Promise<void> {
    await this.query("DROP EXTENSION IF EXISTS distid CASCADE");
    await super.dropDatabase();
  }
}

// The connection comes from PGHOST, PGUSER and PGDATABASE.
export default new Shop({ type: "postgres", entities: [Order], migrations: ["dist/migrations/*.js"] });
