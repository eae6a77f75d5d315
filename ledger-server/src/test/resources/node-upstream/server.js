const grpc = require('@grpc/grpc-js');
const loader = require('@grpc/proto-loader');
const { ReflectionService } = require('@grpc/reflection');

const definition = loader.loadSync('shop.proto');
const server = new grpc.Server();
server.addService(grpc.loadPackageDefinition(definition).shop.v1.Shop.service, {
  place: (call, answer) => answer(null, { cents: 5 }),
  cancel: (call, answer) => answer(null, {}),
});
new ReflectionService(definition).addToServer(server);
server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`127.0.0.1:${port}`);
});

// It ends with the test that started it.
process.stdin.on('end', () => process.exit()).resume();
