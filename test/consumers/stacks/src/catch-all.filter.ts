import { type ArgumentsHost, Catch, type ExceptionFilter } from '@nestjs/common';

/** The kind of filter that many applications have. It must keep getting lock errors. */
@Catch()
export class CatchAllFilter implements ExceptionFilter {
  catch(error: Error, host: ArgumentsHost): void {
    host
      .switchToHttp()
      .getResponse()
      .status(418)
      .send(Object.assign({ caught: error.name }, error));
  }
}
