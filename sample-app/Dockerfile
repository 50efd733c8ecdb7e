# Build from the repository's root. The full image has python3, make and g++, which compile the ZooKeeper client.
FROM node:22-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci --include=dev --no-audit --no-fund && npm run build:sample

FROM node:22-bookworm-slim
WORKDIR /app
# Not pruned: in this repository Nest and pg are development dependencies.
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/package.json ./
COPY --from=build /app/dist dist
COPY --from=build /app/build/sample-app build/sample-app
ENV HOST=0.0.0.0
USER node
EXPOSE 3000
CMD ["node", "build/sample-app/main.js"]
