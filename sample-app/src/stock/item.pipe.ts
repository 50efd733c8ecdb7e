import { BadRequestException, type PipeTransform } from '@nestjs/common';

export class ItemPipe implements PipeTransform<string, string> {
  transform(item: string): string {
    // PostgreSQL's text holds every other character.
    if (item.includes('\0')) throw new BadRequestException('item must not contain a NUL character');
    return item;
  }
}
